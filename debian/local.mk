EXTRA_DIST += \
	debian/changelog \
	debian/control \
	debian/copyright \
	debian/kiln-cuda.install \
	debian/kiln-cuda.lintian-overrides \
	debian/kiln.docs \
	debian/kiln.install \
	debian/kiln.postinst \
	debian/kiln.postrm \
	debian/kiln.triggers \
	debian/libkiln-dev.examples \
	debian/libkiln-dev.install \
	debian/libkiln0.install \
	debian/libkiln0.symbols \
	debian/not-installed \
	debian/rules \
	debian/source/format
