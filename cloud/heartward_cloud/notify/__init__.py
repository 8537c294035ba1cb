"""Getting alerts to people: escalation, webhooks, mail, and noticing when nobody would hear."""
