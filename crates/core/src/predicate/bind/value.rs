//! Binds values: calls, casts and CASE. Whatever reads no column is computed here and now.

use super::binder::Binder;
use super::literal;
use super::operand::unsupported_in;
use super::truth::TruthSet;
use crate::predicate::bound::{BoundExpression, BoundPredicate, Columns, Formula};
use crate::predicate::function::{Callee, CastMode, Form, Function, Kernel, Request, Spelling, common_type};
use crate::predicate::syntax::{Comparison, Constant, Expr, Kind, too_deep};
use crate::value::excerpt;
use crate::value::message::utf8;
use crate::{Error, Field, Result, Type, Value};

/// About what one node of a bound expression takes.
pub(super) const BYTES_PER_NODE: usize = 256;
/// What a compiled regular expression may take.
const BYTES_PER_REGEX: usize = 32 << 10;

type Branch = (BoundPredicate, BoundExpression);

impl Binder<'_> {
    pub(super) fn value(&self, expr: &Expr) -> Result<BoundExpression> {
        match &expr.kind {
            Kind::Constant(constant) => literal::typed(constant),
            Kind::Name(_) | Kind::Field(..) => self.column_or_clock(expr),
            Kind::Cast(inner, ty) => self.cast(self.value(inner)?, ty, CastMode::Written),
            Kind::TryCast(inner, ty) => self.cast(self.value(inner)?, ty, CastMode::Try),
            Kind::Call(name, arguments) => self.function(name, arguments),
            Kind::Case(parts) => self.case(parts),
            Kind::Scalar(query) => self.scalar(query),
            Kind::TooDeep => Err(too_deep()),
            _ if expr.is_condition() => self.truth_value(expr),
            _ => Err(unsupported_in("a row of values outside a comparison", expr)),
        }
    }

    /// Binds a value and casts it. The members of a struct literal are matched by name, and none may be left out.
    pub(super) fn value_as(&self, expr: &Expr, ty: &Type, mode: CastMode) -> Result<BoundExpression> {
        let (Type::Struct(fields), Kind::Call(name, members)) = (ty, &expr.kind) else {
            return self.cast(self.value(expr)?, ty, mode);
        };
        if &**name != "{}" {
            return self.cast(self.value(expr)?, ty, mode);
        }
        let mut given = vec![None; fields.len()];
        for [name, value] in members.as_chunks::<2>().0 {
            let Kind::Constant(Constant::Text(name)) = &name.kind else { continue };
            let id = Field::resolve(fields, name)?.id;
            if fields.iter().position(|field| field.id == id).and_then(|at| given[at].replace(value)).is_some() {
                return Err(Error::invalid(format!("the struct has the field \"{name}\" twice")));
            }
        }
        let mut arguments = Vec::new();
        for (field, value) in fields.iter().zip(given) {
            let value = value.ok_or_else(|| {
                Error::invalid(format!("the struct lacks the field \"{}\"; give every field", field.name))
            })?;
            arguments.extend([
                literal::typed(&Constant::Text(field.name.as_str().into()))?,
                self.value_as(value, &field.ty, mode)?,
            ]);
        }
        self.cast(self.call("{}", arguments)?, ty, mode)
    }

    fn column_or_clock(&self, expr: &Expr) -> Result<BoundExpression> {
        if let Some((map, key)) = self.map_lookup(expr) {
            return self.call("list_extract", vec![self.value(map)?, literal::typed(&Constant::Text(key.into()))?]);
        }
        match self.clock_function(expr) {
            Some(function) => self.call(function, Vec::new()),
            None => self.column(expr).map(|field| BoundExpression::new(Formula::Column(field.id), field.ty.clone())),
        }
    }

    fn function(&self, name: &str, arguments: &[Expr]) -> Result<BoundExpression> {
        match (Function::named(name)?.form, arguments) {
            (Form::Kernel(_), _) => {
                let mut values = Vec::with_capacity(arguments.len());
                for argument in arguments {
                    values.push(self.value(argument)?);
                }
                self.call(name, values)
            }
            (Form::Coalesce, [_, ..]) => self.coalesce(arguments),
            (Form::If, [_, _, _]) => self.case(arguments),
            (Form::NullIf, [value, other]) => self.null_if(value, other),
            _ => Err(Error::invalid(format!("{name}() does not take {} arguments", arguments.len()))),
        }
    }

    pub(super) fn call(&self, name: &str, arguments: Vec<BoundExpression>) -> Result<BoundExpression> {
        self.spend(name.starts_with("regexp").into(), BYTES_PER_REGEX, "regular expressions")?;
        let kernel = self.kernel(Callee::Function(name.to_owned()), &arguments)?;
        let pairs = arguments.into_iter().zip(kernel.arguments());
        let arguments = pairs.map(|(argument, ty)| self.cast(argument, ty, CastMode::Exact)).collect::<Result<_>>()?;
        self.apply(kernel, arguments)
    }

    pub(super) fn cast(&self, value: BoundExpression, to: &Type, mode: CastMode) -> Result<BoundExpression> {
        let (mut mode, is_plain_text) = (mode, *to != Type::Json);
        match (value.spelling(), value.as_constant()) {
            (_, Some(Value::Null)) => return Ok(BoundExpression::constant(Value::Null, to.clone())),
            // A quoted literal is never rounded, cast or not.
            (Spelling::Text, Some(Value::Bytes(text))) if is_plain_text && mode != CastMode::Try => {
                match self.literals.read_value(utf8(text)?, to) {
                    Ok(value) => return Ok(BoundExpression::constant(value, to.clone())),
                    Err(_) if self.is_conditional.get() && mode == CastMode::Written && *to != Type::TimeTz => {
                        mode = CastMode::Exact
                    }
                    Err(error) => return Err(error),
                }
            }
            (_, Some(constant)) if value.ty() == to => {
                return Ok(BoundExpression::constant(constant.clone(), to.clone()));
            }
            (_, None) if value.ty() == to => return Ok(value),
            // DuckDB would round the float's binary value, and not the digits that were written.
            (_, Some(Value::Float(_))) if matches!(to, Type::Decimal { .. }) && mode == CastMode::Written => {
                let error = || {
                    Error::invalid(format!(
                        "a float constant does not fit the type {to} exactly; write it as a decimal"
                    ))
                };
                return self.cast(value, to, CastMode::Exact).map_err(|_| error());
            }
            _ => {}
        }
        self.apply(self.kernel(Callee::Cast(to.clone(), mode), std::slice::from_ref(&value))?, vec![value])
    }

    fn kernel(&self, callee: Callee, arguments: &[BoundExpression]) -> Result<Box<Kernel>> {
        let arguments = arguments.iter().map(BoundExpression::as_argument).collect();
        let clock = self.literals.clock;
        let kernel = Kernel::new(Request { callee, arguments, now: clock.now.timestamp_micros(), zone: clock.zone })?;
        self.literals.uses_zone.update(|uses_zone| uses_zone || kernel.uses_zone);
        Ok(Box::new(kernel))
    }

    fn apply(&self, kernel: Box<Kernel>, arguments: Vec<BoundExpression>) -> Result<BoundExpression> {
        let ty = kernel.result().clone();
        self.fold(BoundExpression::new(Formula::Call(kernel, arguments), ty))
    }

    /// Computes an expression that is the same in every row. One that fails in a branch is left for the rows that take it.
    fn fold(&self, expression: BoundExpression) -> Result<BoundExpression> {
        if !expression.columns().is_empty() || expression.is_volatile() {
            return self.spend(1, BYTES_PER_NODE, "parts").map(|()| expression);
        }
        match expression.evaluate(&Columns::new(1, Vec::new())) {
            Ok(array) => {
                // Only what outgrows its text counts, so that a list may hold millions of dates.
                self.spend(1, array.to_data().get_slice_memory_size()?.saturating_sub(BYTES_PER_NODE), "constants")?;
                Ok(BoundExpression::constant(Value::from_array(&array, 0)?, expression.ty().clone()))
            }
            Err(_) if self.is_conditional.get() => Ok(expression),
            Err(error) => Err(error),
        }
    }

    /// Binds branches that only some rows take, and gives their values one type.
    fn choice(&self, skips_nulls: bool, bind: &dyn Fn() -> Result<Vec<Branch>>) -> Result<BoundExpression> {
        let outer = self.is_conditional.replace(true);
        let choice = bind().and_then(|branches| self.with_common_type(branches, skips_nulls));
        self.is_conditional.set(outer);
        self.fold(choice?)
    }

    fn with_common_type(&self, branches: Vec<Branch>, skips_nulls: bool) -> Result<BoundExpression> {
        let ty = common_type(&branches.iter().map(|(_, value)| value.as_argument()).collect::<Vec<_>>())?;
        let convert = |(condition, value)| Ok((condition, self.cast(value, &ty, CastMode::Exact)?));
        let branches = branches.into_iter().map(convert).collect::<Result<_>>()?;
        Ok(BoundExpression::new(Formula::Choice { branches, skips_nulls }, ty))
    }

    fn coalesce(&self, arguments: &[Expr]) -> Result<BoundExpression> {
        self.choice(true, &|| {
            let mut branches = Vec::with_capacity(arguments.len());
            for argument in arguments {
                branches.push((BoundPredicate::always(), self.value(argument)?));
            }
            Ok(branches)
        })
    }

    fn case(&self, parts: &[Expr]) -> Result<BoundExpression> {
        let (subject, rest) = parts.split_at(1 - parts.len() % 2);
        let (pairs, otherwise) = rest.as_chunks::<2>();
        let subject = subject.first().map(|subject| self.value(subject)).transpose()?;
        self.choice(false, &|| {
            let mut branches = Vec::with_capacity(pairs.len() + 1);
            for [when, then] in pairs {
                let condition = match &subject {
                    Some(subject) => self.equals(subject.clone(), when)?,
                    None => self.condition(when, TruthSet::only(Some(true)))?,
                };
                branches.push((condition, self.value(then)?));
            }
            for value in otherwise {
                branches.push((BoundPredicate::always(), self.value(value)?));
            }
            Ok(branches)
        })
    }

    fn null_if(&self, value: &Expr, other: &Expr) -> Result<BoundExpression> {
        let value = self.value(value)?;
        let is_equal = self.equals(value.clone(), other)?;
        let null = BoundExpression::constant(Value::Null, value.ty().clone());
        self.choice(false, &|| Ok(vec![(is_equal.clone(), null.clone()), (BoundPredicate::always(), value.clone())]))
    }

    fn equals(&self, value: BoundExpression, other: &Expr) -> Result<BoundPredicate> {
        let (left, right) = (self.operand_of(value)?, self.operand(other)?);
        self.compare(&left, Comparison::Eq, &right, false, TruthSet::only(Some(true))).map(|test| self.close(test))
    }

    /// A condition as a BOOLEAN.
    fn truth_value(&self, condition: &Expr) -> Result<BoundExpression> {
        // It is bound twice, so the work doubles with each level of these.
        self.spend(condition.size(), BYTES_PER_NODE, "conditions that are used as values")?;
        let mut branches = Vec::new();
        for truth in [true, false] {
            let value = BoundExpression::constant(Value::Integer(truth.into()), Type::Boolean);
            branches.push((self.condition(condition, TruthSet::only(Some(truth)))?, value));
        }
        self.fold(BoundExpression::new(Formula::Choice { branches, skips_nulls: false }, Type::Boolean))
    }
}

/// An expression as an error message shows it.
pub(super) fn shown(expr: &Expr) -> String {
    excerpt(&expr.to_string())
}
