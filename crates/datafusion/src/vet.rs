//! What only the text of a statement shows, because DataFusion leaves it out of the plan.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Analyze, DmlStatement, Explain, LogicalPlan, WriteOp};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use lakecull_core::value::excerpt;
use lakecull_core::{Error, Result};

/// Refuses what is not supported, and what DataFusion would silently ignore.
///
/// DataFusion also drops the alias of a DELETE's table. Such a DELETE becomes the SELECT of the same rows, for
/// [`select_to_delete`] to turn back once it is planned, and the result is `true`.
pub(crate) fn vet(statement: &mut Statement) -> Result<bool> {
    let statement = match statement {
        Statement::Explain(explain) => return vet(&mut explain.statement),
        Statement::Statement(statement) => statement.as_mut(),
        other => return Err(unsupported(other)),
    };
    let changes_table = !matches!(statement, ast::Statement::Query(_));
    if changes_table && let ControlFlow::Break(error) = ast::visit_expressions(&*statement, refuse_long_number) {
        return Err(error);
    }
    let became_select = match statement {
        ast::Statement::Query(_) | ast::Statement::Truncate(_) => false,
        ast::Statement::Insert(insert) => {
            let _ = ast::VisitMut::visit(insert, &mut KeepWrittenCasts);
            false
        }
        ast::Statement::Delete(delete) => match vet_delete(delete)? {
            Some(aliased) => {
                *statement = select(aliased, delete.selection.take())?;
                true
            }
            None => false,
        },
        other => return Err(unsupported(other)),
    };
    match Visit::visit(&*statement, &mut IgnoredClause) {
        ControlFlow::Break(clause) => Err(Error::unsupported(format!(
            "DataFusion would ignore {clause}; leave it out, and say which rows in WHERE"
        ))),
        ControlFlow::Continue(()) => Ok(became_select),
    }
}

/// DataFusion reads any number but a 64-bit integer as a DOUBLE, and drops the digits that do not fit.
fn refuse_long_number(expr: &ast::Expr) -> ControlFlow<Error> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(text, _), .. }) = expr else {
        return ControlFlow::Continue(());
    };
    let digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
        mantissa.replace('.', "").trim_matches('0').to_owned()
    };
    match text.parse::<f64>() {
        Ok(double) if text.parse::<u64>().is_err() && digits(&format!("{double:e}")) != digits(text) => {
            ControlFlow::Break(Error::invalid(format!(
                "{0} would lose digits as a DOUBLE; write '{0}'::DECIMAL(precision, scale), or '{0}'::DOUBLE to round it",
                excerpt(text)
            )))
        }
        _ => ControlFlow::Continue(()),
    }
}

/// In a plan, the outermost cast of a value in VALUES counts as implicit, and must lose nothing. So a cast that the user
/// wrote there, such as `now()::DATE`, is written twice.
struct KeepWrittenCasts;

impl ast::VisitorMut for KeepWrittenCasts {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<()> {
        let ast::SetExpr::Values(list) = query.body.as_mut() else { return ControlFlow::Continue(()) };
        for mut cell in list.rows.iter_mut().flat_map(|row| &mut row.content) {
            while let ast::Expr::Nested(inner) = cell {
                cell = inner;
            }
            let written = matches!(cell, ast::Expr::Cast { .. }).then(|| cell.clone());
            if let (Some(written), ast::Expr::Cast { expr, .. }) = (written, cell) {
                **expr = written;
            }
        }
        ControlFlow::Continue(())
    }
}

/// Finds a clause that narrows a query's rows, and that DataFusion parses and drops.
struct IgnoredClause;

impl Visitor for IgnoredClause {
    type Break = &'static str;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Self::Break> {
        use ast::SetQuantifier::{All, AllByName};
        let mut pending = vec![query.body.as_ref()];
        while let Some(body) = pending.pop() {
            let ast::SetExpr::SetOperation { op, set_quantifier, left, right } = body else { continue };
            if *op != ast::SetOperator::Union && matches!(set_quantifier, All | AllByName) {
                return ControlFlow::Break("the ALL of EXCEPT ALL and INTERSECT ALL");
            }
            pending.extend([left.as_ref(), right.as_ref()]);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<Self::Break> {
        match select {
            ast::Select { prewhere: Some(_), .. } => ControlFlow::Break("PREWHERE"),
            ast::Select { connect_by, .. } if !connect_by.is_empty() => ControlFlow::Break("CONNECT BY"),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_table_factor(&mut self, table: &ast::TableFactor) -> ControlFlow<Self::Break> {
        use ast::TableFactor::{Derived, Table};
        match table {
            Table { sample: Some(_), .. } | Derived { sample: Some(_), .. } => ControlFlow::Break("a sample"),
            Table { partitions, .. } if !partitions.is_empty() => ControlFlow::Break("PARTITION"),
            Table { version: Some(_), .. } => ControlFlow::Break("a table's version"),
            _ => ControlFlow::Continue(()),
        }
    }
}

fn unsupported(statement: &impl ToString) -> Error {
    let text = statement.to_string();
    let kind = text.split_whitespace().next().unwrap_or_default();
    Error::unsupported(format!(
        "{kind} is not supported; the statements are SELECT, INSERT, UPDATE, DELETE, TRUNCATE and EXPLAIN"
    ))
}

/// Returns the target if it has an alias.
fn vet_delete(delete: &ast::Delete) -> Result<Option<ast::TableWithJoins>> {
    let clauses = [
        ("USING", delete.using.is_some()),
        ("RETURNING", delete.returning.is_some() || delete.output.is_some()),
        ("LIMIT", delete.limit.is_some()),
        ("ORDER BY", !delete.order_by.is_empty()),
    ];
    if let Some((clause, _)) = clauses.iter().find(|(_, present)| *present) {
        return Err(Error::unsupported(format!(
            "DELETE with {clause} is not supported; say which rows in WHERE, with a subquery if need be"
        )));
    }
    let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) = &delete.from;
    if let [target @ ast::TableWithJoins { relation: ast::TableFactor::Table { name, alias, .. }, .. }] = from.as_slice()
        && delete.tables.is_empty()
        && alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
        // Anything that the target's text holds beyond its name and alias, such as a sample, would be ignored.
        && target.to_string() == alias.as_ref().map_or_else(|| name.to_string(), |alias| format!("{name} {alias}"))
    {
        return Ok(alias.is_some().then(|| target.clone()));
    }
    Err(Error::unsupported("DELETE or UPDATE takes one table's name and an alias, and nothing else"))
}

/// The parts are moved into a template. Printing them would not do: sqlparser's text loses doubled quotes.
fn select(from: ast::TableWithJoins, condition: Option<ast::Expr>) -> Result<ast::Statement> {
    let template = Parser::new(&GenericDialect).try_with_sql("SELECT 1").and_then(|mut parser| parser.parse_query());
    let mut query = template.map_err(|error| Error::invalid(error.to_string()))?;
    let ast::SetExpr::Select(select) = query.body.as_mut() else { return Err(unsupported(&query)) };
    (select.from, select.selection) = (vec![from], condition);
    Ok(ast::Statement::Query(query))
}

/// The DELETE of the rows that a SELECT from [`vet`] returns.
pub(crate) fn select_to_delete(plan: LogicalPlan) -> Result<LogicalPlan, DataFusionError> {
    let inner = |plan: &Arc<LogicalPlan>| select_to_delete(plan.as_ref().clone()).map(Arc::new);
    let rows = match plan {
        LogicalPlan::Explain(explain) => {
            return Ok(LogicalPlan::Explain(Explain { plan: inner(&explain.plan)?, ..explain }));
        }
        LogicalPlan::Analyze(analyze) => {
            return Ok(LogicalPlan::Analyze(Analyze { input: inner(&analyze.input)?, ..analyze }));
        }
        LogicalPlan::Projection(projection) => projection.input,
        other => Arc::new(other),
    };
    let mut source = rows.as_ref();
    while let [input] = source.inputs().as_slice() {
        source = input;
    }
    let LogicalPlan::TableScan(scan) = source else {
        return Err(DataFusionError::Plan("a DELETE needs a table".to_owned()));
    };
    let (name, target) = (scan.table_name.clone(), Arc::clone(&scan.source));
    Ok(LogicalPlan::Dml(DmlStatement::new(name, target, WriteOp::Delete, rows)))
}
