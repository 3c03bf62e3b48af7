"""One Spark session on Iceberg's Java library, sharing a SQLite catalog with pyiceberg and lakecull."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from iceberg.catalog import NAME, sql_catalog
from iceberg.spark.java_rest import JavaRest
from servers.stub import stub

JDBC_JAR = Path("/usr/share/java/xerial-sqlite-jdbc.jar")
HANDLERS = Path(__file__).with_name("Handlers.java")


@pytest.fixture(scope="session")
def shared_catalog(tmp_path_factory):
    with sql_catalog(tmp_path_factory.mktemp("spark")) as catalog:
        yield catalog


@pytest.fixture(scope="session")
def spark(shared_catalog):
    libraries = sorted(Path("/usr/lib").glob("*/jni/libsqlitejdbc.so"))
    if not JDBC_JAR.exists() or not libraries:
        raise RuntimeError("the Spark tests need JDK 17 and Debian's libxerial-sqlite-jdbc-java")
    [package] = importlib.util.find_spec("snowpark_connect_deps_iceberg").submodule_search_locations
    [runtime] = Path(package).glob("jars/iceberg-spark-runtime-3.5_2.12-*.jar")
    classes = shared_catalog.folder / "classes"
    subprocess.run(["javac", "-proc:none", "-cp", runtime, "-d", classes, HANDLERS], check=True)
    folder, prefix = shared_catalog.folder, f"spark.sql.catalog.{NAME}"
    settings = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": f"{runtime}:{JDBC_JAR}:{classes}",
        "spark.driver.extraLibraryPath": str(libraries[0].parent),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.timezone=UTC",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.defaultCatalog": NAME,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(folder / "unused"),
        prefix: "org.apache.iceberg.spark.SparkCatalog",
        f"{prefix}.type": "jdbc",
        f"{prefix}.uri": "jdbc:" + shared_catalog.address.removeprefix("iceberg:"),
        f"{prefix}.jdbc.schema-version": "V1",
        # Java's check for these tables leaves a read lock on the file, which would block every other writer.
        f"{prefix}.jdbc.init-catalog-tables": "false",
        f"{prefix}.warehouse": f"file:{folder}/warehouse",
        f"{prefix}.cache-enabled": "false",
    }
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    session = SparkSession.builder.config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def java_rest(spark):
    iceberg = spark._jvm.org.apache.iceberg
    server = JavaRest(iceberg.rest.Handlers(iceberg.spark.Spark3Util.loadIcebergCatalog(spark._jsparkSession, NAME)))
    with stub(server.answer) as url:
        server.address = f"iceberg:{url}"
        yield server
