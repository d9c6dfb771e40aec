# llp-spark aggregate --config conf/aggregate.yml --set run_date=2026-03-31
# Sums the day before. Running it again, or for an earlier date, replaces only that day.
parameters:
  tables: ads  # a schema, or catalog.schema

data: ${tables}.impressions
where: day = DATE '${run_date}' - 1
period-col: day
bag-col: [campaign, day]
feature-cols: [hour, device, site]
keep-sample: true  # real rows, which fit --statistics needs: guard the table as you guard the impressions
output: ${tables}.impression_statistics
