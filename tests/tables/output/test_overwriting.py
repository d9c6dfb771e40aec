"""What replacing a Delta table, or a period of it, must spare."""

import pytest
from pyspark.sql import functions as F

from llp_spark.errors import InputError
from llp_spark.tables.output.destination import Destination

AB = {"classes": ["a", "b"]}


def rows(spark, *cells):
    return spark.createDataFrame(cells, "day long, country string, probability double")


def stored(frame):
    return sorted(map(tuple, frame.collect()), key=str)


def test_a_table_made_by_ddl_keeps_its_definition(spark):
    name = "default.7day_scores"
    spark.sql(
        f"CREATE TABLE {name} (country STRING NOT NULL COMMENT 'ISO code', day INT, probability DOUBLE) USING delta "
        "CLUSTER BY (day) COMMENT 'Scores' TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'team' = 'ads')"
    )
    Destination(spark, name, overwrite=True).write(rows(spark, (1, "fr", 0.1)), metadata=AB)
    replacing = Destination(spark, name, overwrite=True)
    replacing.write(rows(spark, (2, "de", 0.2)).withColumn("note", F.lit("new")), metadata=AB)
    with pytest.raises(InputError, match=r'"day" is int in .* but string .* keeps this table\'s definition'):
        replacing.write(rows(spark, (3, "it", 0.3)).withColumn("day", F.lit("Monday")))
    with pytest.raises(InputError, match='"day" holds a number too large'):
        replacing.write(rows(spark, (2**40, "it", 0.3)))

    table, detail = spark.table(name), spark.sql(f"DESCRIBE DETAIL {name}").first()
    assert stored(table) == [("de", 2, 0.2, "new")]
    assert (table.schema["country"].nullable, table.schema["country"].metadata["comment"]) == (False, "ISO code")
    assert (detail.clusteringColumns, detail.description, detail.properties["team"]) == (["day"], "Scores", "ads")


def test_a_table_of_our_own_takes_new_columns_and_keeps_its_properties(spark):
    name = "default.our_own_scores"
    Destination(spark, name).write(rows(spark, (1, "fr", 0.1)), metadata=AB)
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('delta.logRetentionDuration' = 'interval 400 days')")
    Destination(spark, name, overwrite=True).write(spark.sql("SELECT 'Monday' AS day"))
    assert stored(spark.table(name)) == [("Monday",)]
    assert spark.sql(f"DESCRIBE DETAIL {name}").first().properties == {
        "delta.logRetentionDuration": "interval 400 days"
    }


def test_a_replace_where_that_is_wider_than_the_job_deletes_nothing(spark, tmp_path):
    before = [(1, "de", 0.1), (1, "fr", 0.1), (2, "fr", 0.2)]
    Destination(spark, tmp_path).write(rows(spark, *before))
    new = rows(spark, (1, "fr", 0.5))
    for condition, where, named in [
        ("day >= 1", "day = 1", "day is 2"),
        ("day = 1", "day = 1 AND country = 'fr'", "day is 1 and country is de"),
        ("day >= 1", None, "day is 2"),  # the source is one day's file
        ("day >= 1", "hour < 24 AND day = 1", "day is 2"),  # the table has no hour
    ]:
        with pytest.raises(InputError, match=f"would delete rows .* such as those whose {named}"):
            Destination(spark, tmp_path, replace_where=condition, where=where).write(new)
    assert stored(spark.read.format("delta").load(str(tmp_path))) == before

    # The same rows in other words. One of them has left the source, and so leaves the table.
    Destination(spark, tmp_path, replace_where="day = 1", where="day < 2 AND country <> 'xx'").write(new)
    assert stored(spark.read.format("delta").load(str(tmp_path))) == [(1, "fr", 0.5), (2, "fr", 0.2)]


def test_empty_text_in_a_partition_column_is_named_and_the_advice_works(spark, tmp_path):
    Destination(spark, tmp_path).write(rows(spark, (1, "a/ %20:", 0.1)), partition_by=["country"])

    def replace(condition):
        Destination(spark, tmp_path, replace_where=condition, where=condition).write(rows(spark, (1, "", 0.2)))

    with pytest.raises(InputError, match=r'Delta stores empty text as null.*add "OR country IS NULL"'):
        replace("country = ''")
    replace("country = '' OR country IS NULL")
    assert stored(spark.read.format("delta").load(str(tmp_path))) == [(1, "a/ %20:", 0.1), (1, None, 0.2)]


def test_a_broken_constraint_is_named_and_not_blamed_on_a_condition(spark, tmp_path):
    table = f"delta.`{tmp_path}`"
    spark.sql(f"CREATE TABLE {table} (day LONG, country STRING NOT NULL, probability DOUBLE) USING delta")
    spark.sql(f"ALTER TABLE {table} ADD CONSTRAINT likely CHECK (probability < 1)")
    for row, how, message in [
        ((1, None, 0.5), {"overwrite": True}, "breaks a constraint .*NOT NULL .* column: country. Nothing"),
        ((1, "fr", 2.5), {"overwrite": True}, r"breaks a constraint .* likely \(probability < 1\).*: 2.5. Nothing"),
        ((1, "fr", 2.5), {"replace_where": "day = 1"}, "breaks a constraint .* likely"),
        ((2, "fr", 0.5), {"replace_where": "day = 1"}, 'do not meet --replace-where "day = 1"'),
    ]:
        with pytest.raises(InputError, match=message):
            Destination(spark, tmp_path, **how).write(rows(spark, row))
    assert spark.table(table).isEmpty()
