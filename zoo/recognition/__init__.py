"""What the models that name a class have in common."""
