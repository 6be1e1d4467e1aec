"""A MONAI Label app: correct outlines, fine-tune on them, and be offered the most doubtful image next."""
