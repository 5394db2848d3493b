//! Host ranges such as `n[01-04,7],gpu`, as Slurm writes them.

use super::MAX_HOSTS;

/// The longest name that DNS allows, with room for a user before it.
const LONGEST_NAME: usize = 320;

/// The names in a comma-separated list, with every bracketed range written out.
pub fn expand_ranges(list: &str) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for pattern in split_outside_brackets(list) {
        names.extend(expand_one(pattern).map_err(|why| format!("'{pattern}' {why}"))?);
        if names.len() > MAX_HOSTS {
            return Err(format!("'{list}' names more than {MAX_HOSTS} hosts"));
        }
    }
    Ok(names)
}

/// Splits at the commas that are not part of a range.
pub(super) fn split_outside_brackets(list: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    list.split(move |letter| {
        inside = (inside || letter == '[') && letter != ']';
        letter == ',' && !inside
    })
}

fn expand_one(pattern: &str) -> Result<Vec<String>, String> {
    if pattern.is_empty() || pattern.len() > LONGEST_NAME && !pattern.contains('[') {
        return Err("is not a host name".to_owned());
    }
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while !rest.is_empty() {
        let (endings, after) = match rest.strip_prefix('[') {
            Some(opened) => {
                let (ranges, after) = opened.split_once(']').ok_or("has a [ with no ]")?;
                (numbers_in(ranges)?, after)
            }
            None if rest.starts_with(']') => return Err("has a ] with no [".to_owned()),
            None => {
                let (text, after) = rest.split_at(rest.find(['[', ']']).unwrap_or(rest.len()));
                (vec![text.to_owned()], after)
            }
        };
        if names.len() * endings.len() > MAX_HOSTS {
            return Err(format!("names more than {MAX_HOSTS} hosts"));
        }
        if names[0].len() + endings[0].len() > LONGEST_NAME {
            return Err("is too long for a host name".to_owned());
        }
        names = names.iter().flat_map(|name| endings.iter().map(move |ending| format!("{name}{ending}"))).collect();
        rest = after;
    }
    Ok(names)
}

/// `08-10,3` gives 08, 09, 10 and 3: the first number of a range sets its width.
fn numbers_in(ranges: &str) -> Result<Vec<String>, String> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (Some(low), Some(high)) = (whole_number(first), whole_number(last)) else {
            return Err(format!("has '{range}' where a number or a range such as 1-4 belongs"));
        };
        if low > high {
            return Err(format!("has the range {range}, which runs backwards"));
        }
        if numbers.len() + (high - low) as usize >= MAX_HOSTS {
            return Err(format!("names more than {MAX_HOSTS} hosts"));
        }
        numbers.extend((low..=high).map(|number| format!("{number:0width$}", width = first.len())));
    }
    Ok(numbers)
}

/// Digits alone: `str::parse` would also take a sign.
pub(super) fn whole_number(text: &str) -> Option<u32> {
    (text.len() <= 12 && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}
