"""Gives the users without an account who share a client address one voter."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import arrow_udf

from fmn.events.addresses import get_client_network
from fmn_pipelines.spark.arrow_ops import map_distinct

# A public address is the site's own proxy if it has this fraction of all users, and this many.
_PROXY_MIN_FRACTION = 0.25
_PROXY_MIN_USERS = 20


def find_address_voters(lines: DataFrame, is_unlinked: Column) -> DataFrame:
    """Return `user` and `address_voter` for the users of `lines` that meet `is_unlinked`.

    Each user belongs to the network that most of its rows come from. The voter is a hash of that
    network's lowest user key, since the hash of an address could be reversed.
    """
    user_count = lines.select("user").dropna().distinct().count()
    # PySpark's stubs leave out the form of `arrow_udf` that its documentation recommends.
    get_networks = arrow_udf(  # type: ignore[call-overload]
        lambda addresses: map_distinct(get_client_network, addresses, pa.string()), "string"
    )
    network_window = Window.partitionBy("network")
    user_networks = (
        lines.dropna(subset=["user", "address"])
        .groupBy("user", is_unlinked.alias("is_unlinked"), get_networks("address").alias("network"))
        .count()
        .dropna(subset="network")
    )
    proxies = (
        user_networks.groupBy("network")
        .count()
        .where(F.col("count") >= max(_PROXY_MIN_USERS, _PROXY_MIN_FRACTION * user_count))
    )
    return (
        user_networks.where("is_unlinked")
        .join(F.broadcast(proxies), "network", "left_anti")
        .groupBy("user")
        .agg(F.max(F.struct("count", "network"))["network"].alias("network"))
        .select("user", F.xxhash64(F.min("user").over(network_window)).alias("address_voter"))
    )
