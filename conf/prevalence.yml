# llp-spark prevalence --config conf/prevalence.yml --set run_date=2026-03-31
# Estimates the day before's conversion rate, ahead of its totals. Running it again replaces only that day.
parameters:
  tables: ads  # a schema, or catalog.schema
  models: models

data: ${tables}.impressions
where: day = DATE '${run_date}' - 1
by: day
model: ${models}/conversions
output: ${tables}.daily_rates
replace-where: day = DATE '${run_date}' - 1
