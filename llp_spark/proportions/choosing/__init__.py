"""What a fit decides on the sample, before it reads all rows: the features, the method and the bandwidth."""
