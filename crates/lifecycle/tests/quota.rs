use tmc_lifecycle::{Code, Meter, Quota, Time};

fn meter(quota: Quota) -> Meter {
    let mut meter = Meter::default();
    meter.quota = quota;
    meter
}

fn admitted(meter: &mut Meter, tries: usize, at: u64) -> usize {
    (0..tries).filter(|_| meter.admit(Time(at)).is_ok()).count()
}

#[test]
fn a_rate_allows_one_seconds_worth_at_once_and_then_its_pace() {
    let mut meter = meter(Quota { rate: Some(50), ..Quota::default() });
    assert_eq!(admitted(&mut meter, 80, 0), 50);
    assert_eq!((1..=2000).map(|at| admitted(&mut meter, 3, at)).sum::<usize>(), 100);
    assert_eq!(admitted(&mut meter, 80, 3_600_000), 50, "a rest saves up no more than that");
}

#[test]
fn two_meters_that_hear_of_each_other_keep_one_rate_together() {
    let mut meters = [(); 2].map(|()| meter(Quota { rate: Some(100), ..Quota::default() }));
    let (mut total, mut unreported) = (0, [0, 0]);
    for at in (0..60_000).step_by(10) {
        for (meter, unreported) in meters.iter_mut().zip(&mut unreported) {
            *unreported += admitted(meter, 5, at) as u32;
        }
        if at % 500 == 0 {
            total += unreported[0] + unreported[1];
            meters[0].spend(std::mem::take(&mut unreported[1]), Time(at));
            meters[1].spend(std::mem::take(&mut unreported[0]), Time(at));
        }
    }
    assert!((5900..6300).contains(&total), "{total}");
}

#[test]
fn a_full_backlog_and_a_disabled_application_are_refused_and_spend_nothing() {
    let mut meter = meter(Quota { rate: Some(1), backlog: Some(3), disabled: false });
    meter.unfinished = 3;
    assert_eq!(meter.admit(Time(0)).unwrap_err().code, Code::QuotaExceeded);
    (meter.unfinished, meter.quota.disabled) = (2, true);
    assert_eq!(meter.admit(Time(0)).unwrap_err().code, Code::AppDisabled);
    meter.quota.disabled = false;
    assert_eq!(admitted(&mut meter, 2, 0), 1);
}
