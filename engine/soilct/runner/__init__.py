"""Plans a run, executes its passes and records what is finished."""
