"""A short fault run. `make faults` is the long one."""

from tests.faults.run import FaultPlan, FaultRun, start_deployment


def test_no_fault_loses_or_duplicates_data_unless_fencing_is_disabled(tmp_path):
    options = {"user_count": 8, "max_think_time_seconds": 0.3, "fault_interval_seconds": 3}
    # Beside the other tests, loading an embedder after each kill would take most of a lease.
    with start_deployment(
        tmp_path, is_replicated=True, lease_seconds=4, ONNIE_EMBEDDING_MODEL="off"
    ) as environment:
        checker, violations = FaultRun(
            environment, FaultPlan(turns=40, faults=16, **options)
        ).execute_plan()
        assert violations == []
        assert len({fault.name for fault in checker.faults}) == 16
        assert checker.count_failures().total() < len(checker.turns) / 4
        assert checker.tasks

        unfenced_plan = FaultPlan(
            2, turns=0, faults=2, fault_names=["freeze worker"], is_fencing_enabled=False, **options
        )
        _, violations = FaultRun(environment, unfenced_plan).execute_plan()
        assert any(line.startswith("doubled") for line in violations), violations
