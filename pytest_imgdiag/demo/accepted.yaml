# Written by `imgdiag budgets init` from 1 run.
version: 1
against: zygote
# The rules on writes cover all that a process inherits from the runtime.
spaces: [boot_image, zygote_heap, linear_alloc]
when: {image_version: "108", abi: "x86_64"}

# Any write that is not under `accepted` fails. Locks may dirty a few more pages.
new: {dirty_objects: 0, unexplained_pages: 2}

# These limits leave room for the pages that ART dirties by chance.
# A process that is absent is an error, unless it is optional.
processes:
  good: {required: true, totals: {runtime_dirty_pages: 80}}
# Any other process gets the highest page limit, and may make any accepted write.
known_processes: [good]

# These limit what the zygote itself writes, which shows in no child.
zygote:
  totals: {differing_pages: 114, dirty_objects: 224, runtime_dirty_pages: 1366}

# What the processes are known to write. `imgdiag budgets accept` adds what is new.
accepted:
  - {lock_pages: 1, traced: true}
  - {holder: android.icu.impl.ICUResourceBundleReader.CACHE.map, pages: 4}
  - {holder: android.icu.util.MeasureUnit.cache, pages: 3}
  - {holder: fixture.Cache.MAP, pages: 3}
  - {holder: fixture.Mutable.WRITTEN.ints, pages: 3}
  - {holder: fixture.Mutable.WRITTEN.refs, pages: 3}
  - {holder: java.lang.ThreadGroup.mainThreadGroup.threads, pages: 3}
  - {holder: java.util.Currency.instances, pages: 3}
  - {object: Tasks, field: sink}
  - {object: Workload, cause: class_init}
  - {object: android.icu.impl.CharacterPropertiesImpl, cause: lock}
  - {object: android.icu.impl.number.AffixUtils$SymbolProvider, field: accessFlags}
  - {object: android.icu.text.NumberFormat$Field.COMPACT, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.CURRENCY, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.DECIMAL_SEPARATOR, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.EXPONENT, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.EXPONENT_SIGN, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.EXPONENT_SYMBOL, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.FRACTION, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.GROUPING_SEPARATOR, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.INTEGER, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.MEASURE_UNIT, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.PERCENT, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.PERMILLE, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.SIGN, cause: identity_hash}
  - {object: android.icu.util.MeasureUnit, cause: lock}
  - {object: android.icu.util.ULocale, cause: lock}
  - {object: dalvik.system.VMRuntime.THE_ONE.allocationCount, field: value}
  - {object: fixture.Counters, field: b}
  - {object: fixture.Counters, field: c}
  - {object: fixture.Counters, field: d}
  - {object: fixture.Counters, field: f}
  - {object: fixture.Counters, field: flag}
  - {object: fixture.Counters, field: hits}
  - {object: fixture.Counters, field: last}
  - {object: fixture.Counters, field: s}
  - {object: fixture.Counters, field: total}
  - {object: fixture.Lazy$NoPreloadHolder, cause: class_init}
  - {object: fixture.Lazy$NoPreloadHolder, field: value}
  - {object: fixture.Mutable.HASHED, cause: identity_hash}
  - {object: fixture.Mutable.INFLATED, cause: identity_hash, sometimes: true}
  - {object: fixture.Mutable.WRITTEN, field: i}
  - {object: fixture.Mutable.WRITTEN, field: imageRef}
  - {object: fixture.Mutable.WRITTEN, field: l}
  - {object: fixture.Mutable.WRITTEN, field: ref}
  - {object: fixture.Table.RESTORED, field: "[]", count: 0}
  - {object: java.nio.charset.Charset, field: cache1}
  - {object: java.nio.charset.Charset.cache2, cause: lock}
  - {object: java.nio.charset.StandardCharsets.UTF_16.icuCanonicalName, field: hash}
  - {object: java.text.DontCareFieldPosition.INSTANCE, field: endIndex}
  - {object: java.util.Locale.FRANCE, field: languageTag}
  - {object: libcore.icu.LocaleData.localeDataCache, cause: lock}
