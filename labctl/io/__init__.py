"""Files, tables, workbooks, pipes and child processes."""
