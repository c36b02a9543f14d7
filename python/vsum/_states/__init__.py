"""What Accumulator and Statistics share: their exact words, and how those are saved."""
