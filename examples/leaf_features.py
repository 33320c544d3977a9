"""Leaves as features for a logistic regression, beside the trees alone and GBDTLRClassifier."""

from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from gbdtlr import GBDTLRClassifier, LeafEncoder

X, y = make_classification(1000, 20, n_informative=15, n_redundant=5, random_state=42)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=42)

boosted = GradientBoostingClassifier(n_estimators=100, max_depth=4, learning_rate=0.1, random_state=42)
forest = RandomForestClassifier(n_estimators=100, max_depth=6, random_state=42)
models = {
    "boosted leaves + LR": make_pipeline(LeafEncoder(boosted), LogisticRegression(max_iter=1000)),
    "random forest leaves + LR": make_pipeline(LeafEncoder(forest), LogisticRegression(max_iter=1000)),
    "boosted trees alone": boosted,
    "GBDTLRClassifier": GBDTLRClassifier(),
}

print(f"{'model':<26} {'log loss':>8} {'AUC':>6}  confusion matrix")
for name, model in models.items():
    probability = model.fit(X_train, y_train).predict_proba(X_test)[:, 1]
    loss, auc = log_loss(y_test, probability), roc_auc_score(y_test, probability)
    print(f"{name:<26} {loss:8.3f} {auc:6.3f}  {confusion_matrix(y_test, model.predict(X_test)).tolist()}")

encoder = models["boosted leaves + LR"][0]
one_hot = encoder.transform(X_test[:1])
print(f"\nThe first test row's leaves in the first five trees: {encoder.apply(X_test[:1])[0, :5]}")
print(f"Of {one_hot.shape[1]} columns it sets {one_hot.nnz}, starting with", end=" ")
print(", ".join(encoder.get_feature_names_out()[one_hot.indices[:3]]))
