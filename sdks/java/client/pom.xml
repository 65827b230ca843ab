<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>tmc</groupId>
    <artifactId>tmc-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>tmc-client</artifactId>
  <description>Producers, queue consumers, the fence and the inbox</description>

  <dependencies>
    <dependency>
      <groupId>tmc</groupId>
      <artifactId>tmc-proto</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-netty-shaded</artifactId>
      <version>${grpc.version}</version>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>6.1.3</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
