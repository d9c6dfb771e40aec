"""Params that name the data's bags, and say how to read their proportions."""

from pyspark.ml.param import TypeConverters
from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructField

from llp_spark.errors import InputError
from llp_spark.ml.params import KeywordParams, param, to_names
from llp_spark.readers.keys import KeyField
from llp_spark.readers.layout import UNITS, ProportionsLayout, option
from llp_spark.tables.key_columns import bag_key, key_fields
from llp_spark.tables.names import column

_FIELD_OF_PARAM = {
    "proportionsBagCol": "bag_cols",
    "proportionsWhere": "where",
    "labelCol": "label_col",
    "countCol": "count_col",
    "classCols": "class_cols",
    "totalCol": "total_col",
    "addUpOver": "add_up_over",
    "units": "units",
    "restLabel": "rest_label",
    "ignoreRest": "ignore_rest",
    "encoding": "encoding",
    "decimalMark": "decimal_mark",
    "noiseScale": "noise_scale",
    "suppressedBelow": "suppressed_below",
    "countScale": "count_scale",
    "missingTotals": "missing_totals",
}


class ProportionsParams(KeywordParams):
    bagCol = param("bagCol", "the column that names each row's bag, or a list of them", to_names)
    proportionsBagCol = param("proportionsBagCol", "the proportions' bag columns, if not named as the data's", to_names)
    proportionsWhere = param("proportionsWhere", "SQL that picks rows of the proportions", TypeConverters.toString)
    labelCol = param("labelCol", "the class column of a long table of proportions", TypeConverters.toString)
    countCol = param("countCol", "the value column of a long table, or that of positives", TypeConverters.toString)
    classCols = param("classCols", "the columns of a wide table that are classes", to_names)
    totalCol = param("totalCol", "the column that says how many individuals each bag has", TypeConverters.toString)
    addUpOver = param("addUpOver", "columns to add the proportions' rows up over, such as a voting mode", to_names)
    units = param("units", f"one of {', '.join(UNITS)}, if the values read two ways", TypeConverters.toString)
    restLabel = param("restLabel", "the class of whatever the proportions leave over", str)
    ignoreRest = param("ignoreRest", "what the proportions leave over is like the rest", TypeConverters.toBoolean)
    encoding = param("encoding", "the encoding of a text file of proportions; unset, UTF-8", TypeConverters.toString)
    decimalMark = param("decimalMark", '"." or ",", to settle numbers such as 1,234', TypeConverters.toString)
    noiseScale = param("noiseScale", "standard deviation of the privacy noise on each count", TypeConverters.toFloat)
    suppressedBelow = param("suppressedBelow", "counts under this were withheld", TypeConverters.toFloat)
    countScale = param("countScale", "what one individual counts as, if counts come multiplied", TypeConverters.toFloat)
    missingTotals = param("missingTotals", '"refuse" or "skip" the bags that have no totals', TypeConverters.toString)

    def _layout(self) -> ProportionsLayout:
        given = {field: self[name] for name, field in _FIELD_OF_PARAM.items() if self[name] is not None}
        return ProportionsLayout(**given)

    def _bag_key(self, frame: DataFrame) -> tuple[Column, list[KeyField]]:
        """Each row's bag as text, and the fields by which `read_proportions` finds and spells the table's key."""
        names = self["bagCol"]
        if not names:
            raise InputError(f"No bag column is named. Give {option('bag-col')}.")
        columns, types = zip(*(column(frame, name) for name in names), strict=True)
        return bag_key(columns, types), key_fields(frame.sparkSession, list(map(StructField, names, types)))
