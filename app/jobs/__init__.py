"""A durable queue in the service's own database, for any number of workers.

`queue.enqueue` adds a job in the transaction that causes it. A `worker.Worker` leases it and calls the `Handler` that
app/worker.py lists for its kind. A job may run more than once, so its effects elsewhere must bear repeating; what it
writes in `Run.finishing` is stored exactly once.
"""
