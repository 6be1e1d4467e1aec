"""Force fields, initial contours and the snake."""
