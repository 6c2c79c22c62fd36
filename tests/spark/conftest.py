import pytest
from spread_cases import local_spark


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A session with small batches, a low limit on results, and a time zone that is not UTC."""
    settings = {
        "spark.sql.execution.arrow.maxRecordsPerBatch": 32,
        "spark.sql.session.timeZone": "Asia/Kolkata",
        "spark.driver.maxResultSize": "2m",
        "spark.sql.shuffle.partitions": 4,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with local_spark(tmp_path_factory.mktemp("spark"), **settings) as session:
        yield session
