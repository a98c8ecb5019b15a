"""What a stream worker measures beyond the service's metrics."""

from prometheus_client import Counter, Gauge, Histogram

CONSUMED = Counter("flowsieve_stream_consumed_messages", "Messages read.")
PRODUCED = Counter("flowsieve_stream_produced_messages", "Messages written.", ["kind"])
PARTITIONS = Gauge("flowsieve_stream_partitions", "Partitions that this worker has.")
LAG = Gauge("flowsieve_stream_lag_messages", "Messages waiting in this worker's partitions.")
CHECKPOINTS = Counter("flowsieve_stream_checkpoints", "Attempts to commit.", ["outcome"])
CHECKPOINT_SECONDS = Histogram(
    "flowsieve_stream_checkpoint_duration_seconds", "Time to snapshot and commit."
)
LOST_SNAPSHOTS = Counter(
    "flowsieve_stream_lost_snapshots", "Partitions taken over without their open incidents."
)

for _kind in ("verdict", "incident", "dead_letter"):
    PRODUCED.labels(_kind)
for _outcome in ("committed", "refused"):
    CHECKPOINTS.labels(_outcome)
