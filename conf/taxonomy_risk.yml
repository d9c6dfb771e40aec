# llp-spark taxonomy risk --config conf/taxonomy_risk.yml --set week=2026-03-30
# Tells whether the candidate beats the model in production on one week's checked items.
parameters:
  tables: catalogue  # a schema, or catalog.schema

data: ${tables}.checked_items
where: week = DATE '${week}'
label-col: category_id
prediction-cols: [production, candidate]
group-col: seller_id  # one seller's items are alike, so they count for less than independent rows
weights: ${tables}.category_weights
output: ${tables}.category_risk
overwrite: true
