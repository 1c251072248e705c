include(GNUInstallDirs)

install(TARGETS outrider)
install(FILES outrider.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES outrider.service DESTINATION lib/systemd/system)
install(FILES outrider.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/outrider)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

set(CPACK_GENERATOR DEB)
# Told of Makefiles, CPack would first build everything, the tests too.
set(CPACK_CMAKE_GENERATOR Ninja)
set(CPACK_PACKAGE_CONTACT "The Outrider authors")
set(CPACK_PACKAGE_DESCRIPTION
    "A service posts messages to it over HTTP. Outrider gets them into Kafka,
hands them to the consuming service, retries them, and keeps those that
fail as dead letters, where a person can see and replay them.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, passwd")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
include(CPack)
