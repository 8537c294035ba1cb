"""A cluster head: collect, spool, batch, forward."""
