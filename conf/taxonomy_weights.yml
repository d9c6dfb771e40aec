# llp-spark taxonomy weights --config conf/taxonomy_weights.yml
# Counts the whole catalogue once. Risks that are priced by this table can be compared from week to week.
parameters:
  tables: catalogue  # a schema, or catalog.schema

data: ${tables}.items
label-col: category_id
taxonomy: ${tables}.categories
output: ${tables}.category_weights
overwrite: true
