"""One loop that trains every model, stage by stage."""
