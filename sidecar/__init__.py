"""sendgate: a sidecar proxy that dedupes, limits and queues SMS, push and email sends."""
