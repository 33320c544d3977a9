"""From keys and numbers to fields, the store of what is known about them, and the features of the trees."""
