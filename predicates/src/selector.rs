//! Label selectors, in the syntax of `kubectl --selector`.

use std::collections::BTreeSet;

use kube_core::{Expression, Selector};

use crate::{ParseError, parse::Cursor};

pub(crate) fn read(cursor: &mut Cursor<'_>) -> Result<Selector, ParseError> {
    let mut requirements = vec![requirement(cursor)?];
    while cursor.eat(",") {
        requirements.push(requirement(cursor)?);
    }
    Ok(requirements.into_iter().collect())
}

fn requirement(cursor: &mut Cursor<'_>) -> Result<Expression, ParseError> {
    let negated = cursor.eat("!");
    let key = word(cursor);
    if key.is_empty() {
        return Err(cursor.error("expected a label key"));
    }
    Ok(if negated {
        Expression::DoesNotExist(key)
    } else if cursor.eat("!=") {
        Expression::NotEqual(key, word(cursor))
    } else if cursor.eat("==") || cursor.eat("=") {
        Expression::Equal(key, word(cursor))
    } else if cursor.eat("in") {
        Expression::In(key, values(cursor)?)
    } else if cursor.eat("notin") {
        Expression::NotIn(key, values(cursor)?)
    } else {
        Expression::Exists(key)
    })
}

fn values(cursor: &mut Cursor<'_>) -> Result<BTreeSet<String>, ParseError> {
    cursor.expect("(")?;
    let mut values = BTreeSet::from([word(cursor)]);
    while cursor.eat(",") {
        values.insert(word(cursor));
    }
    cursor.expect(")").map(|()| values)
}

fn word(cursor: &mut Cursor<'_>) -> String {
    cursor.skip_spaces();
    cursor.take_while(|next| next.is_ascii_alphanumeric() || "-_./".contains(next)).to_owned()
}
