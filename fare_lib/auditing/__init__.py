"""Auditing embeddings from any model. It works on arrays, and knows nothing of training."""

from fare_lib.auditing.certificate import certify
from fare_lib.auditing.findings import Verdict
from fare_lib.auditing.report import AuditReport, Certificate
from fare_lib.auditing.run import audit

__all__ = ["AuditReport", "Certificate", "Verdict", "audit", "certify"]
