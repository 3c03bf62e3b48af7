//! The SQL that, once adapted, gives DuckDB's answer or an error. Anything that is not listed here is refused.
//!
//! Plans arrive before DataFusion has coerced them, so every operand still has its own type.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{BinaryExpr, Case, Cast, Distinct, Expr, ExprSchemable, LogicalPlan, Operator};

use crate::error::refusal;
use crate::fold::input_schema;

/// The units that `date_part` and `date_trunc` may take. The engines count weeks, seconds and centuries differently.
const UNITS: [&str; 6] = ["year", "quarter", "month", "day", "hour", "minute"];

/// What the rules need to know of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Null,
    Boolean,
    Integer,
    Decimal,
    /// A literal with a point: a DOUBLE for DataFusion, but a DECIMAL for DuckDB.
    Fraction,
    Float,
    Double,
    Text,
    Blob,
    Date,
    /// In microseconds. DataFusion would round between other units.
    Timestamp,
    Other,
}

use Kind::{Blob, Boolean, Date, Decimal, Double, Float, Fraction, Integer, Null, Other, Text, Timestamp};

impl Kind {
    fn of_type(ty: &DataType) -> Self {
        match ty {
            DataType::Null => Null,
            DataType::Boolean => Boolean,
            DataType::Float32 => Float,
            DataType::Float64 => Double,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => Blob,
            DataType::Date32 => Date,
            DataType::Timestamp(TimeUnit::Microsecond, _) => Timestamp,
            _ if ty.is_integer() => Integer,
            _ if ty.is_decimal() => Decimal,
            _ if ty.is_string() => Text,
            _ => Other,
        }
    }

    /// Whether values of the two kinds are matched and ordered alike in joins, groups and sorts, which are not adapted.
    fn matches(self, other: Self) -> bool {
        match (self, other) {
            (Fraction | Float | Double | Other, _) | (_, Fraction | Float | Double | Other) => false,
            (Null, _) | (_, Null) | (Integer, Decimal) | (Decimal, Integer) | (Date, Timestamp) | (Timestamp, Date) => {
                true
            }
            _ => self == other,
        }
    }

    fn is_key(self) -> bool {
        self.matches(self)
    }
}

/// Refuses a step of a plan unless it and its expressions are listed.
pub(super) fn confirm(step: &LogicalPlan) -> Result<()> {
    let schema = input_schema(step)?;
    let rules = Rules(&schema);
    if !rules.allows_step(step) {
        return Err(unlisted(&format!("the step \"{}\"", step.display())));
    }
    let visit = |expr: &Expr| match rules.allows(expr) {
        true => Ok(TreeNodeRecursion::Continue),
        false => Err(unlisted(&expr.human_display().to_string())),
    };
    step.apply_expressions(|expr| expr.apply(visit)).map(drop)
}

fn unlisted(what: &str) -> DataFusionError {
    refusal(format!(
        "this condition needs DataFusion, which may not evaluate {what:.200} as DuckDB does; write it another way, or \
         ask for DataFusion's meaning with a DELETE statement in `lakecull sql`"
    ))
}

pub(super) fn is_comparison(op: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// Judges expressions over these columns.
struct Rules<'a>(&'a DFSchema);

impl Rules<'_> {
    fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(self.0).ok()
    }

    fn kind(&self, expr: &Expr) -> Kind {
        match self.type_of(expr) {
            Some(DataType::Float64) if expr.as_literal().is_some() => Fraction,
            // DataFusion's clock and its TIMESTAMP literals have nanoseconds, where DuckDB's have microseconds.
            Some(DataType::Timestamp(TimeUnit::Nanosecond, _)) if is_constant(expr) => Timestamp,
            ty => ty.as_ref().map_or(Other, Kind::of_type),
        }
    }

    fn allows_step(&self, step: &LogicalPlan) -> bool {
        let is_key = |expr: &Expr| self.kind(expr).is_key();
        match step {
            LogicalPlan::Dml(_) | LogicalPlan::TableScan(_) | LogicalPlan::EmptyRelation(_) => true,
            LogicalPlan::Filter(_) | LogicalPlan::Limit(_) => true,
            LogicalPlan::Subquery(_) | LogicalPlan::SubqueryAlias(_) => true,
            LogicalPlan::Projection(list) => {
                list.expr.iter().all(|expr| self.kind(&expr.clone().unalias()) != Fraction)
            }
            LogicalPlan::Join(join) => join.on.iter().all(|(left, right)| self.kind(left).matches(self.kind(right))),
            LogicalPlan::Aggregate(groups) => groups.group_expr.iter().all(is_key),
            LogicalPlan::Distinct(Distinct::All(rows)) => {
                rows.schema().fields().iter().all(|field| Kind::of_type(field.data_type()).is_key())
            }
            // DESC alone puts NULL first for DataFusion and last for DuckDB.
            LogicalPlan::Sort(sort) => sort.expr.iter().all(|key| !key.nulls_first && is_key(&key.expr)),
            _ => false,
        }
    }

    /// Judges one node. Its operands get their own turn.
    fn allows(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::Alias(_) => true,
            // `x'41'` is a blob for DataFusion and text for DuckDB.
            Expr::Literal(..) => self.kind(expr) != Blob,
            Expr::Exists(_) | Expr::ScalarSubquery(_) | Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::Not(_) => true,
            Expr::IsTrue(_) | Expr::IsNotTrue(_) | Expr::IsFalse(_) | Expr::IsNotFalse(_) => true,
            Expr::Negative(number) => matches!(self.kind(number), Integer | Decimal | Float | Double),
            Expr::BinaryExpr(binary) => self.allows_operator(binary),
            Expr::Between(range) => self.compares(&range.expr, &range.low) && self.compares(&range.expr, &range.high),
            Expr::InList(list) => list.list.iter().all(|item| self.compares(&list.expr, item)),
            Expr::InSubquery(within) => {
                let column = within.subquery.subquery.schema().fields().first();
                column.is_some_and(|column| self.kind(&within.expr).matches(Kind::of_type(column.data_type())))
            }
            // Without ESCAPE, a backslash escapes for DataFusion alone.
            Expr::Like(like) => {
                let is_plain = |pattern: &str| like.escape_char == Some('\\') || !pattern.contains('\\');
                self.kind(&like.expr) == Text && quoted(&like.pattern).is_some_and(is_plain)
            }
            Expr::Case(case) => self.allows_case(case),
            Expr::Cast(cast) => self.allows_cast(cast),
            Expr::ScalarFunction(call) => self.allows_function(call.name(), &call.args),
            Expr::AggregateFunction(call) => match (call.func.name(), self.kinds(&call.params.args).as_slice()) {
                ("count", _) if !call.params.distinct => true,
                ("count" | "min" | "max", [kind]) => kind.is_key(),
                ("sum", [Integer | Decimal]) => true,
                _ => false,
            },
            _ => false,
        }
    }

    fn kinds<'e>(&self, operands: impl IntoIterator<Item = &'e Expr>) -> Vec<Kind> {
        operands.into_iter().map(|operand| self.kind(operand)).collect()
    }

    fn compares(&self, left: &Expr, right: &Expr) -> bool {
        [(left, right), (right, left)].into_iter().any(|(one, other)| match (self.kind(one), self.kind(other)) {
            (Double | Float, Null | Integer | Float) | (Double, Double) => true,
            (Fraction, Null | Integer | Decimal | Fraction | Double) => true,
            (Text, Date | Timestamp) => self.type_of(other).is_some_and(|ty| is_time_literal(one, &ty)),
            (one, other) => one.matches(other),
        })
    }

    /// Whether one of these values, chosen by CASE or `coalesce`, gets the same type in both engines.
    fn unifies<'e>(&self, choices: impl IntoIterator<Item = &'e Expr>) -> bool {
        let kinds = self.kinds(choices);
        let all_of = |family: &[Kind]| kinds.iter().all(|kind| *kind == Null || family.contains(kind));
        let families: [&[Kind]; 7] =
            [&[Boolean], &[Integer, Decimal], &[Float], &[Text], &[Blob], &[Date], &[Timestamp]];
        families.into_iter().any(all_of) || (kinds.contains(&Double) && all_of(&[Double, Fraction, Integer]))
    }

    fn allows_operator(&self, BinaryExpr { left, op, right }: &BinaryExpr) -> bool {
        use Operator::{And, Divide, Minus, Modulo, Multiply, Or, Plus, StringConcat};
        if matches!(op, And | Or) {
            return true;
        }
        let interval = match right.as_literal() {
            Some(ScalarValue::IntervalMonthDayNano(interval)) => *interval,
            _ => None,
        };
        match (self.kind(left), op, self.kind(right)) {
            _ if is_comparison(*op) => self.compares(left, right),
            (Integer | Decimal, Plus | Minus | Multiply, Integer | Decimal) | (Integer, Modulo, Integer) => true,
            (Double, Plus | Minus | Multiply | Divide, Double | Fraction | Integer) => true,
            (Fraction | Integer, Plus | Minus | Multiply | Divide, Double) => true,
            (Integer, Divide, Fraction) | (Fraction, Divide, Integer) | (Text, StringConcat, Text) => true,
            (Timestamp, Plus | Minus, _) => interval.is_some(),
            // The result stays a DATE for DataFusion, which drops the hours.
            (Date, Plus | Minus, _) => interval.is_some_and(|interval| interval.nanoseconds == 0),
            _ => false,
        }
    }

    fn allows_case(&self, case: &Case) -> bool {
        let selects = |when: &Expr| match &case.expr {
            Some(subject) => self.kind(subject).matches(self.kind(when)),
            None => matches!(self.kind(when), Boolean | Null),
        };
        let results = case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr);
        case.when_then_expr.iter().all(|(when, _)| selects(when)) && self.unifies(results.map(Box::as_ref))
    }

    /// A cast that would drop a fraction or overflow is an error in every statement that changes a table.
    fn allows_cast(&self, Cast { expr, field }: &Cast) -> bool {
        let target = match field.data_type() {
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Timestamp,
            // This is DataFusion's plain DECIMAL. DuckDB's has three places.
            DataType::Decimal128(38, 10) => Other,
            ty => Kind::of_type(ty),
        };
        match (self.kind(expr), target) {
            (Null, _) | (Integer | Text, Integer | Text) | (Integer | Decimal | Fraction, Decimal) => true,
            (Integer | Fraction | Float | Double, Integer | Float | Double) | (Decimal, Integer) => true,
            (Date | Timestamp, Date | Timestamp) => true,
            (Text, Decimal) => quoted(expr).is_some(),
            (Text, Date | Timestamp) => is_time_literal(expr, field.data_type()),
            _ => false,
        }
    }

    fn allows_function(&self, name: &str, arguments: &[Expr]) -> bool {
        let kinds = self.kinds(arguments);
        let is_positive = |number: &Expr| matches!(number.as_literal(), Some(ScalarValue::Int64(Some(1..))));
        let is_unit = |unit: &str| UNITS.iter().any(|known| known.eq_ignore_ascii_case(unit));
        match (name, kinds.as_slice()) {
            ("now" | "current_date", []) | ("abs", [Integer | Decimal | Float | Double]) => true,
            ("floor" | "ceil", [Double]) | ("lower" | "upper" | "character_length", [Text]) => true,
            // Without a list of characters, DuckDB trims every kind of space and DataFusion only one.
            ("starts_with" | "ends_with" | "contains" | "strpos" | "btrim" | "ltrim" | "rtrim", [Text, Text]) => true,
            ("left" | "right", [Text, _]) | ("substr", [Text, ..]) => arguments.iter().skip(1).all(is_positive),
            ("concat", _) => kinds.iter().all(|kind| *kind == Text),
            ("coalesce", _) | ("nvl", [Integer | Text, Integer | Text]) => self.unifies(arguments),
            ("nullif" | "greatest" | "least", _) => self.unifies(arguments) && kinds.iter().all(|kind| kind.is_key()),
            ("year" | "month" | "day", [Date | Timestamp]) => true,
            ("date_part" | "date_trunc", [Text, Date | Timestamp]) => {
                arguments.first().and_then(quoted).is_some_and(is_unit)
            }
            ("get_field", [_, Text]) => {
                matches!(arguments.first().and_then(|base| self.type_of(base)), Some(DataType::Struct(_)))
            }
            _ => false,
        }
    }
}

fn quoted(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

fn is_constant(expr: &Expr) -> bool {
    let reads_rows =
        |expr: &Expr| matches!(expr, Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_));
    expr.exists(|expr| Ok(reads_rows(expr))).is_ok_and(|reads| !reads)
}

/// Whether it is a quoted date or time that both engines read alike as this type. DuckDB drops an offset that the type
/// cannot hold, and DataFusion applies it.
fn is_time_literal(expr: &Expr, ty: &DataType) -> bool {
    let has_no_offset =
        |text: &str| text.bytes().skip("2024-01-01".len()).all(|byte| byte.is_ascii_digit() || b" T:.".contains(&byte));
    quoted(expr).is_some_and(|text| matches!(ty, DataType::Timestamp(_, Some(_))) || has_no_offset(text))
}
