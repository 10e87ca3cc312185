"""What is behind `extract`: many slides to a folder of feature files, resumably and on any workers."""
