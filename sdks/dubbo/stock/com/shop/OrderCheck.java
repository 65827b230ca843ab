package com.shop;

import tmc.dubbo.CheckBack;

/** An interface of its own tells this check-back from other applications' in the registry. */
public interface OrderCheck extends CheckBack {
}
