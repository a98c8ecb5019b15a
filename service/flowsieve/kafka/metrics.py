"""What a stream worker measures beyond the service's metrics."""

from prometheus_client import Counter, Gauge, Histogram

CONSUMED = Counter("flowsieve_stream_consumed_messages", "Messages read.")
PRODUCED = Counter("flowsieve_stream_produced_messages", "Messages written.", ["kind"])
PARTITIONS = Gauge("flowsieve_stream_partitions", "Input partitions that this worker reads.")
TASKS = Gauge("flowsieve_stream_site_partitions", "Partitions of sites that this worker judges.")
REPLAYED = Counter("flowsieve_stream_replayed_messages", "Messages read again for the context.")
SILENT_PARTITIONS = Counter(
    "flowsieve_stream_silent_partitions", "Times that the merge stopped waiting for a partition."
)
EXPIRED = Counter(
    "flowsieve_stream_expiries", "Times that forwarded messages were gone before they were judged."
)
LAG = Gauge("flowsieve_stream_lag_messages", "Messages in its partitions not yet committed.")
CHECKPOINTS = Counter("flowsieve_stream_checkpoints", "Attempts to commit.", ["outcome"])
CHECKPOINT_SECONDS = Histogram(
    "flowsieve_stream_checkpoint_duration_seconds", "Time to save and commit."
)
LOST_SNAPSHOTS = Counter(
    "flowsieve_stream_lost_snapshots", "Partitions taken over without their open incidents."
)

for _kind in ("verdict", "incident", "dead_letter"):
    PRODUCED.labels(_kind)
for _outcome in ("committed", "refused"):
    CHECKPOINTS.labels(_outcome)
