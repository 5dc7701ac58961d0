"""What "near" means: one small typed value for each distance, with what it allows."""
