<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>tmc</groupId>
    <artifactId>tmc-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>tmc-benchmark</artifactId>
  <description>The work of `tmc bench --interface session`, through the Java SDK</description>

  <dependencies>
    <dependency>
      <groupId>tmc</groupId>
      <artifactId>tmc-client</artifactId>
      <version>${project.version}</version>
    </dependency>
  </dependencies>
</project>
