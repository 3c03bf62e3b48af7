//! DELETE as a DataFusion execution plan.
