"""What Spark raises, as one line that a person can act on."""

import re

NO_DELTA = re.compile(r"Failed to find the data source: delta|DELTA_CONFIGURE_SPARK_SESSION")
_NO_PACKAGE = "No module named 'llp_spark'"
_PYTHON_ERROR = re.compile(r"^(?:llp_spark\.errors\.\w+|[\w.]*(?:Error|Exception)): .+", re.MULTILINE)
_WRAPPING = re.compile(r".*most recent failure: .*?\): |^[\s:]+|\b(?:[a-z]\w*\.)+\w*(?:Exception|Error): ")


def spark_reason(error: BaseException) -> str:
    text = str(error)
    if NO_DELTA.search(text):
        return (
            "this Spark session has no Delta Lake. Add --properties-file conf/spark-defaults.conf to spark-submit, "
            "or use a path that ends in .parquet or .csv."
        )
    if _NO_PACKAGE in text:
        return "the executors lack llp_spark. Install it there, or ship it with spark-submit --py-files."
    if "OutOfMemoryError" in text:
        return (
            "Java ran out of memory. Give it more: --driver-memory or --executor-memory in spark-submit, or "
            'PYSPARK_SUBMIT_ARGS="--driver-memory 8g pyspark-shell" for the llp-spark command.'
        )
    if "Traceback (most recent call last)" in text:
        found = _PYTHON_ERROR.findall(re.split(r"\n\s*(?:at |JVM stacktrace)", text)[0])
        if found:
            return re.sub(r"^llp_spark\.errors\.\w+: ", "", found[-1])
    lines = [line for line in text.splitlines() if line.strip() and "error occurred while" not in line]
    return _WRAPPING.sub("", "".join(lines[:1])).split(" SQLSTATE")[0].strip(": ")[:400]
