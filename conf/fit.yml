# llp-spark fit --config conf/fit.yml --set run_date=2026-03-31
# Learns from four weeks of impressions, less the last three days, whose conversions are still arriving.
parameters:
  tables: ads  # a schema, or catalog.schema
  models: models

data: ${tables}.impressions
where: day BETWEEN DATE '${run_date}' - 30 AND DATE '${run_date}' - 3
bag-col: [campaign, day]
feature-cols: [hour, device, site]
proportions: ${tables}.conversions
count-col: conversions
units: counts
model: ${models}/conversions
overwrite: true
max-share-error: 0.05  # a worse model fails the job, and the last one stays
