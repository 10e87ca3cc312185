"""What is behind `Slide`: a file's levels and pixels, with no physical scale."""
