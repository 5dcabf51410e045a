"""The page in which a person decides a job's undecided and sampled rows."""
