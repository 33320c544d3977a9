"""The textbook recipe on the head of Avazu's training file: `python classic_recipe.py train.csv.gz`.

It trains on twelve columns of all but the last 2,000 rows, and tests on those.
"""

import sys

import pyarrow as pa
import pyarrow.csv

import gbdtlr

COLUMNS = ["C1", "banner_pos", "site_domain", "site_id", "site_category", "app_id", "app_category"]
COLUMNS += ["device_type", "device_conn_type", "C14", "C15", "C16", "click"]
TEST_ROWS = 2000

as_text = pyarrow.csv.ConvertOptions(
    include_columns=COLUMNS, column_types=dict.fromkeys(COLUMNS, pa.string())
)
log = pyarrow.csv.read_csv(sys.argv[1], convert_options=as_text)
train, test = log[:-TEST_ROWS], log[-TEST_ROWS:]

model = gbdtlr.train(train, label="click", preset="classic")
print(f"training log loss of the trees: {model.evaluate(train)['models']['trees alone']['log_loss']:.3f}")
print(f"test NE of GBDT+LR: {model.evaluate(test)['ne']:.3f}")
print(f"test NE with the defaults: {gbdtlr.train(train, label='click').evaluate(test)['ne']:.3f}")
