# llp-spark score --config conf/score.yml --set run_date=2026-03-31
# Scores the day before. Running it again, or for an earlier date, replaces only that day.
parameters:
  tables: ads  # a schema, or catalog.schema
  models: models

data: ${tables}.impressions
where: day = DATE '${run_date}' - 1
model: ${models}/conversions
output: ${tables}.scored_impressions
replace-where: day = DATE '${run_date}' - 1
