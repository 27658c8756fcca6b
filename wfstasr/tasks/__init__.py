"""What users call: recognise, align, spot, tune, explain and pronounce."""
