"""From a snapshot to a report: pages, objects, fields and causes."""
