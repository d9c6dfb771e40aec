"""What both methods do with class scores: hold them out, move their level, and meet the bags' shares."""
