"""The pipeline from frames to results, and the interface that tasks implement."""
