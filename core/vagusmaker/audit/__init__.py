"""Checking a task from the chain alone, trusting neither its sponsor, its relay nor the endpoint's logs."""

from vagusmaker.audit.findings import Check, Finding, Verdict
from vagusmaker.audit.run import AuditReport, audit_task

__all__ = ["AuditReport", "Check", "Finding", "Verdict", "audit_task"]
