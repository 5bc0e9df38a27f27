"""Each role's columns, as arrays in order of task, episode and step."""
