"""Making a labelled log from impressions, clicks and side tables."""
