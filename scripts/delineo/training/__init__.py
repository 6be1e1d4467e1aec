"""What training needs, in plain torch: settings, samples, losses and the optimiser."""
